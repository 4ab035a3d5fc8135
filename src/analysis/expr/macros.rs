//! Expanding the image's macros in an expression, token by token as the preprocessor does.

use super::lexer::{self, Kind, Token};
use super::names::Names;
use super::{Located, invalid, too_deep};
use crate::firmware::Macro;
use crate::limits::{MAX_EXPRESSION_DEPTH, MAX_EXPRESSION_TOKENS};
use base::{Error, ErrorCode, Result};

pub(super) fn expand(tokens: &[Token], names: &Names) -> Result<Vec<Token>> {
    Expander { names, active: Vec::new(), left: MAX_EXPRESSION_TOKENS }.expand(tokens, 0).map_err(Located::into_error)
}

struct Expander<'a> {
    names: &'a Names<'a>,
    /// A macro is not expanded inside itself.
    active: Vec<String>,
    left: usize,
}

impl Expander<'_> {
    fn spend(&mut self, tokens: usize) -> Result<()> {
        let too_long = || {
            Error::new(
                ErrorCode::LimitExceeded,
                format!("its macros expand to more than {MAX_EXPRESSION_TOKENS} tokens"),
            )
        };
        self.left = self.left.checked_sub(tokens).ok_or_else(too_long)?;
        Ok(())
    }

    fn expand(&mut self, tokens: &[Token], depth: usize) -> Result<Vec<Token>, Located> {
        if depth > MAX_EXPRESSION_DEPTH {
            return Err(too_deep().into());
        }
        let (mut output, mut rest): (Vec<Token>, _) = (Vec::new(), tokens);
        while let Some((token, after)) = rest.split_first() {
            rest = after;
            let is_qualified = output
                .last()
                .is_some_and(|last| last.kind == Kind::File || [".", "->", "::"].iter().any(|s| last.is(s)));
            let is_free = token.kind == Kind::Name && !is_qualified && !rest.first().is_some_and(|next| next.is("::"));
            let located = |failed: Located| failed.or_at(token.column);
            let definition = match is_free && !self.active.contains(&token.text) {
                true => self.names.macro_named(&token.text).map_err(|error| located(error.into()))?,
                false => None,
            };
            match definition
                .filter(|definition| definition.parameters.is_none() || rest.first().is_some_and(|next| next.is("(")))
            {
                Some(definition) => output.extend(self.replace(token, &definition, &mut rest, depth).map_err(located)?),
                None => output.push(token.clone()),
            }
        }
        Ok(output)
    }

    fn replace(
        &mut self,
        name: &Token,
        definition: &Macro,
        rest: &mut &[Token],
        depth: usize,
    ) -> Result<Vec<Token>, Located> {
        let not_an_expression =
            || invalid(format!("the macro {} is not an expression: {:.200}", name.text, definition.body));
        let relex = |text: &str| {
            let tokens = lexer::tokens(text)
                .map_err(|_| not_an_expression())?
                .into_iter()
                .filter(|token| token.kind != Kind::End);
            Ok::<Vec<_>, Error>(tokens.map(|token| Token { column: name.column, ..token }).collect())
        };
        let parameters = definition.parameters.as_deref().unwrap_or_default();
        let arguments = if definition.parameters.is_some() { take_arguments(rest)? } else { Vec::new() };
        if arguments.len() != parameters.len() {
            return Err(invalid(format!("the macro {} takes {} arguments", name.text, parameters.len())).into());
        }
        self.spend(definition.body.len() / 16)?;
        let (body, mut replaced): (_, Vec<Token>) = (relex(&definition.body)?, Vec::new());
        for (index, token) in body.iter().enumerate().filter(|(_, token)| !token.is("##")) {
            let is_paste =
                |index: Option<usize>| index.and_then(|index| body.get(index)).is_some_and(|token| token.is("##"));
            let joins_last = is_paste(index.checked_sub(1));
            let position = parameters.iter().position(|parameter| token.kind == Kind::Name && *parameter == token.text);
            let mut tokens = match position.and_then(|position| arguments.get(position)) {
                Some(argument) if joins_last || is_paste(Some(index + 1)) => argument.to_vec(),
                Some(argument) => self.expand(argument, depth + 1)?,
                None => vec![token.clone()],
            };
            if let Some(last) = replaced.pop_if(|_| joins_last && !tokens.is_empty()) {
                replaced.extend(relex(&(last.text + &tokens.remove(0).text))?);
            }
            self.spend(tokens.len() + 1)?;
            replaced.extend(tokens);
        }
        self.active.push(name.text.clone());
        let expanded = self.expand(&replaced, depth + 1);
        self.active.pop();
        expanded
    }
}

/// Takes `(a, b)` from the front of `rest`.
fn take_arguments<'t>(rest: &mut &'t [Token]) -> Result<Vec<&'t [Token]>> {
    let (tokens, mut arguments, mut start, mut depth) = (*rest, Vec::new(), 1, 0usize);
    for (index, token) in tokens.iter().enumerate().skip(1) {
        if depth == 0 && (token.is(",") || token.is(")")) {
            arguments.extend((index > 1 || token.is(",")).then(|| &tokens[start..index]));
            start = index + 1;
            if token.is(")") {
                *rest = &tokens[start..];
                return Ok(arguments);
            }
        }
        depth = (depth + usize::from(token.is("("))).saturating_sub(token.is(")").into());
    }
    Err(invalid("this ( is never closed"))
}
