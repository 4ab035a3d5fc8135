//! The `serve` and `call` commands.

use std::ffi::OsString;
use std::io::{ErrorKind, Read, Write};

use super::doctor;
use super::older::OlderFlags;
use super::report::{self, Exit};
use crate::mcp::{self, Call, Http, Toolbox};
use crate::project::toolchain;
use crate::settings::{Settings, Toolset};
use base::{Error, Result};

#[derive(clap::Parser)]
pub struct ServeArgs {
    /// Serve at http://ADDRESS/mcp instead of on stdio. Clients send STM32_MCP_TOKEN, or the token that is printed
    #[arg(long, env = "STM32_MCP_HTTP", value_name = "ADDRESS")]
    http: Option<String>,
    /// A name or address by which clients reach this machine
    #[arg(long, env = "STM32_MCP_HTTP_HOST", value_delimiter = ',', value_name = "HOST")]
    http_host: Vec<String>,
    /// On loopback, serve any user of this machine without a token
    #[arg(long, env = "STM32_MCP_NO_TOKEN", value_parser = clap::builder::BoolishValueParser::new())]
    no_token: bool,
    #[command(flatten)]
    pub older: OlderFlags,
}

/// The command line, with `serve` put in if it has that command's flags and names no command.
pub fn with_command_implied(program: fn() -> clap::Command) -> Vec<OsString> {
    let mut line: Vec<OsString> = std::env::args_os().collect();
    let serve = <ServeArgs as clap::CommandFactory>::command();
    let flags =
        serve.get_arguments().flat_map(|flag| flag.get_all_aliases().into_iter().flatten().chain(flag.get_long()));
    let flags: Vec<String> = flags.map(|flag| format!("--{flag}")).collect();
    let is_flag = |word: &OsString| flags.iter().any(|flag| word.to_string_lossy().split('=').next() == Some(flag));
    let names_none =
        |words: &[OsString], program: clap::Command| words.iter().all(|it| program.find_subcommand(it).is_none());
    if line.iter().position(is_flag).is_some_and(|first| names_none(line.get(1..first).unwrap_or_default(), program()))
    {
        line.insert(1, "serve".into());
    }
    line
}

pub fn serve(args: ServeArgs, settings: Settings) -> Result<Exit> {
    if args.older.check {
        let lacks_keil =
            settings.lists(Toolset::KeilMcpServer) && toolchain::find(toolchain::Tool::Uv4, &settings).is_none();
        return doctor::run(doctor::Args::default(), settings).map(|exit| if lacks_keil { Exit::Failed } else { exit });
    }
    let http =
        Http { address: args.http.unwrap_or_default(), hosts: args.http_host, token: None, no_token: args.no_token };
    let (http, toolbox) = (args.older.http(http, &settings.toolsets)?, Toolbox::new(settings));
    match http {
        _ if args.older.tools => {
            let mut names = Vec::from_iter(toolbox.listed().iter().map(|tool| tool.name));
            names.sort_unstable();
            report::print(&format!("{:#}\n", serde_json::json!(names)));
        }
        Some(http) => mcp::serve_http(toolbox, http)?,
        None => mcp::serve_stdio(toolbox)?,
    }
    Ok(Exit::Success)
}

#[derive(clap::Args)]
pub struct CallArgs {
    /// With none, the tools are listed
    tool: Option<String>,
    /// The arguments as a JSON object, or - to read them from standard input
    #[arg(default_value = "{}")]
    json: String,
    /// Open a session with this ELF first, for a tool that needs one. The core is not halted
    #[arg(long)]
    elf: Option<std::path::PathBuf>,
}

/// Prints the result or the error as JSON, exactly as a client would get it.
pub fn call(args: CallArgs, mut settings: Settings) -> Result<Exit> {
    let mut json = args.json;
    if json == "-" {
        json.clear();
        std::io::stdin()
            .read_to_string(&mut json)
            .map_err(|cause| Error::io("read", "standard input".as_ref(), &cause))?;
    }
    let arguments = json5::from_str::<serde_json::Value>(json.trim_start_matches('\u{feff}')).map_err(|cause| {
        Error::invalid_argument(format!("the arguments are not JSON: {cause}")).hint("Quote them for your shell.")
    })?;
    if settings.toolsets.is_empty() {
        settings.toolsets.push(Toolset::All);
    }
    let Some(tool) = args.tool else { return Ok(list(&Toolbox::new(settings))) };
    args.elf.iter().for_each(|elf| settings.roots.allow(elf));
    let has_probe = !settings.probes.is_empty() || args.elf.is_some();
    let (toolbox, (job, bar)) = (Toolbox::new(settings), report::foreground_job());
    let call = Call::new(&toolbox, job, None);
    let connect =
        || Toolbox::run(&call, "debug_connect", serde_json::json!({"elf_path": args.elf, "halt_on_connect": false}));
    let result = match args
        .elf
        .is_some()
        .then(connect)
        .transpose()
        .and_then(|_| Toolbox::run(&call, &tool, arguments.clone()))
    {
        Err(error) if error.code == base::ErrorCode::NoSession && has_probe => {
            connect().and_then(|_| Toolbox::run(&call, &tool, arguments))
        }
        result => result,
    };
    bar.finish_and_clear();
    toolbox.shut_down();
    let pictures: Vec<_> = call.take_images().iter().map(|png| save_picture(&tool, png)).collect::<Result<_>>()?;
    pictures.iter().for_each(|path| report::tell(&format!("saved {path}")));
    let (shown, exit) = match result {
        Ok(value) if value["outcome"] == "not_simulated" => (value, Exit::Equipment),
        Ok(value) if value["ok"] == false => (value, Exit::Failed),
        Ok(value) => (value, Exit::Success),
        Err(error) => (serde_json::json!({"error": error}), report::exit_for(error.code)),
    };
    report::print(&report::json_for_terminal(&format!("{shown:#}\n")));
    Ok(exit)
}

fn list(toolbox: &Toolbox) -> Exit {
    let width = toolbox.listed().iter().map(|tool| tool.name.len()).max().unwrap_or_default();
    for tool in toolbox.listed() {
        let first_sentence = tool.description.split_inclusive(". ").next().unwrap_or_default();
        report::print(&format!("{:width$}  {}\n", tool.name, first_sentence.trim_end()));
    }
    Exit::Success
}

/// Saves a picture in the working directory, under the first name that is free.
fn save_picture(tool: &str, png: &[u8]) -> Result<String> {
    let mut name = format!("{tool}.png");
    for next in 2.. {
        match std::fs::File::create_new(&name).and_then(|mut file| file.write_all(png)) {
            Err(cause) if cause.kind() == ErrorKind::AlreadyExists => name = format!("{tool}-{next}.png"),
            Err(cause) => return Err(Error::io("write", name.as_ref(), &cause)),
            Ok(()) => break,
        }
    }
    Ok(name)
}
