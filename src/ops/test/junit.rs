//! Results as JUnit XML, which CI services show.

use std::fmt::Write;
use std::time::Duration;

use super::{Case, Status, Suite};
use base::Result;

/// A run that the board or the request spoilt is a suite with one error, so that it cannot go unnoticed.
pub fn junit(runs: &[Result<Suite>]) -> String {
    let mut xml = String::from("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n");
    for run in runs {
        match run {
            Ok(suite) => write_suite(&mut xml, &format!("{} on {}", suite.name, suite.device), suite),
            Err(error) => {
                let case = Case { message: format!("{error}\n{}", error.hint), ..Case::named("run", Status::NotRun) };
                write_suite(&mut xml, "stm32-mcp", &Suite { cases: vec![case], ..Suite::default() });
            }
        }
    }
    xml + "</testsuites>\n"
}

fn write_suite(xml: &mut String, name: &str, suite: &Suite) {
    let (name, time) = (attribute(name), suite.cases.iter().map(|case| case.duration).sum::<Duration>());
    let _ = writeln!(
        xml,
        r#"  <testsuite name="{name}" tests="{}" failures="{}" errors="{}" skipped="{}" time="{:.6}">"#,
        suite.cases.len(),
        suite.count(Status::Failed),
        suite.count(Status::NotRun) + suite.count(Status::NotSimulated),
        suite.count(Status::Ignored),
        time.as_secs_f64(),
    );
    let _ =
        writeln!(xml, r#"    <properties><property name="simulated" value="{}"/></properties>"#, suite.is_simulated);
    for case in &suite.cases {
        let place = case.place.as_ref().map(|(file, line)| format!(r#" file="{}" line="{line}""#, attribute(file)));
        let (own_name, time, place) = (attribute(&case.name), case.duration.as_secs_f64(), place.unwrap_or_default());
        let _ = write!(xml, r#"    <testcase classname="{name}" name="{own_name}" time="{time:.6}"{place}>"#);
        let element = match case.status {
            Status::Passed => None,
            Status::Failed => Some("failure"),
            Status::Ignored => Some("skipped"),
            Status::NotRun | Status::NotSimulated => Some("error"),
        };
        if let Some(element) = element {
            let (message, body) =
                (attribute(case.message.lines().next().unwrap_or_default()), text(&case.explanation()));
            let _ = write!(xml, r#"<{element} message="{message}">{body}</{element}>"#);
        }
        if !case.output.is_empty() {
            let _ = write!(xml, "<system-out>{}</system-out>", text(&case.output));
        }
        xml.push_str("</testcase>\n");
    }
    if !suite.notes.is_empty() {
        let _ = writeln!(xml, "    <system-err>{}</system-err>", text(&suite.notes.join("\n")));
    }
    xml.push_str("  </testsuite>\n");
}

/// XML cannot hold most control characters, even escaped.
fn text(raw: &str) -> String {
    let is_forbidden = |c: char| c.is_control() && !matches!(c, '\n' | '\t') || matches!(c, '\u{fffe}' | '\u{ffff}');
    let plain = console::strip_ansi_codes(raw).replace('\r', "").replace(is_forbidden, "\u{fffd}");
    quick_xml::escape::escape(plain).into_owned()
}

fn attribute(raw: &str) -> String {
    text(raw).replace(['\n', '\t'], " ")
}
