//! The flags of the servers that this one replaces. `serve` takes them, and its help leaves them out.

use std::path::PathBuf;
use std::time::Duration;

use crate::mcp::Http;
use crate::settings::{SettingsArgs, Toolset, seconds};
use base::{Error, Result, variable};

const DEFAULT_PORT: u16 = 8000;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Transport {
    Stdio,
    #[value(alias = "streamable-http")]
    Http,
}

#[derive(clap::Args)]
pub struct OlderFlags {
    // embeddedci-mcp
    #[arg(long, hide = true, conflicts_with = "http")]
    transport: Option<Transport>,
    #[arg(long, hide = true, conflicts_with = "http")]
    host: Option<String>,
    #[arg(long, hide = true, conflicts_with = "http")]
    port: Option<u16>,
    #[arg(long, hide = true)]
    auth_token: Option<String>,
    #[arg(long, hide = true)]
    allowed_host: Vec<String>,
    #[arg(long, hide = true)]
    allow_unauthenticated: bool,
    #[arg(long = "connection", hide = true)]
    pod: Option<String>,
    #[arg(long = "timeout", hide = true, value_parser = seconds)]
    pod_timeout: Option<Duration>,

    // keil-mcp-server
    #[arg(long, hide = true, alias = "probe-cspyserver2")]
    pub check: bool,
    #[arg(long, hide = true)]
    pub tools: bool,
    #[arg(long, hide = true)]
    keil_config: Option<PathBuf>,

    // iar-cspy-mcp
    #[arg(long, hide = true, conflicts_with_all = ["http", "transport"])]
    web: bool,
    #[arg(long, hide = true, conflicts_with_all = ["http", "transport", "port"])]
    web_port: Option<u16>,
    #[arg(long, hide = true)]
    cspyserver2: Option<PathBuf>,
    #[arg(long, hide = true)]
    service_launcher: Option<PathBuf>,
    #[arg(long, hide = true)]
    no_ide_services: bool,
    #[arg(long, hide = true)]
    ide_services: Option<String>,
    #[arg(long, hide = true, allow_hyphen_values = true)]
    cspyserver2_args: Option<String>,
    #[arg(long, hide = true)]
    registry_host: Option<String>,
    #[arg(long, hide = true)]
    registry_port: Option<u16>,
    #[arg(long, hide = true)]
    registry_service: Option<String>,
}

/// A variable of iar-cspy-mcp. Their names are so general that they count only with its toolset.
fn cspy_variable(name: &str, toolsets: &[Toolset]) -> Option<String> {
    variable(&[name]).filter(|_| toolsets.contains(&Toolset::IarCspyMcp))
}

impl OlderFlags {
    /// Puts the flags that are settings into `settings`, and logs those that have nothing to act on here.
    pub fn apply(&self, settings: &mut SettingsArgs) -> Result<()> {
        settings.bench.connection = self.pod.clone().or(settings.bench.connection.take());
        settings.bench.timeout = self.pod_timeout;
        if let Some(file) = &self.keil_config {
            let unused = settings.read_keil_config(file).map_err(|error| error.context(file.display()))?;
            if !unused.is_empty() {
                tracing::warn!("not used from {}: {}", file.display(), unused.join(", "));
            }
        }
        let variable = |name| cspy_variable(name, &settings.toolsets);
        // Both programs lie beside iarbuild.
        let program = self.cspyserver2.clone().or(self.service_launcher.clone());
        let program = program.or(variable("THRIFT_CSPYSERVER_EXE").map(PathBuf::from));
        let is_off = variable("NO_IDE_SERVICES").is_some_and(|value| value != "0")
            || variable("THRIFT_HOST_IDE_SERVICES").is_some_and(|value| value == "0");
        let services = self.ide_services.clone().or(variable("THRIFT_IDE_SERVICES"));
        let names_a_back_end = self.registry_host.is_some()
            || self.registry_service.is_some()
            || self.registry_port.is_some()
            || self.cspyserver2_args.is_some()
            || variable("THRIFT_REGISTRY_PORT").or(variable("THRIFT_REGISTRY_URI")).is_some();
        if names_a_back_end {
            tracing::warn!("no C-SPY back end is used: sessions open the probe themselves, so end the IDE's session");
        }
        settings.withheld = withheld_tools(self.no_ide_services || is_off, services.as_deref())?;
        let installation = program.and_then(|program| Some(program.parent()?.to_owned()));
        settings.tool_paths.iar_path = installation.or(settings.tool_paths.iar_path.take());
        Ok(())
    }

    /// `http`, as our own flags give it, with what these flags add.
    pub fn http(&self, mut http: Http, toolsets: &[Toolset]) -> Result<Option<Http>> {
        let variable = |name| cspy_variable(name, toolsets);
        let refuse = |name: &str, hint: &str| Error::invalid_argument(format!("{name} cannot be used")).hint(hint);
        let by_variable = variable("MCP_TRANSPORT").map(|name| {
            <Transport as clap::ValueEnum>::from_str(name.trim(), true)
                .map_err(|_| refuse("MCP_TRANSPORT", "Set it to stdio or streamable-http."))
        });
        let is_web = self.web || self.web_port.is_some();
        let transport = self.transport.or(is_web.then_some(Transport::Http)).or(by_variable.transpose()?);
        http.hosts.extend(self.allowed_host.iter().map(|host| host.trim_end_matches(":*").to_owned()));
        http.token.clone_from(&self.auth_token);
        http.no_token |= self.allow_unauthenticated;
        if http.address.is_empty() && transport == Some(Transport::Http) {
            let port = variable("MCP_PORT").map(|port| port.trim().parse()).transpose();
            let port = port.map_err(|_| refuse("MCP_PORT", "Set it to a port's number."))?;
            let host = self.host.clone().or(variable("MCP_HOST")).unwrap_or("127.0.0.1".into());
            // Those servers answer to any name when they listen on every interface. The token still guards them.
            if http.hosts.is_empty() && ["0.0.0.0", "::"].contains(&host.as_str()) {
                http.hosts.push(Http::ANY_HOST.into());
            }
            let host = if host.contains(':') && !host.starts_with('[') { format!("[{host}]") } else { host };
            http.address = format!("{host}:{}", self.port.or(self.web_port).or(port).unwrap_or(DEFAULT_PORT));
        }
        let needs_http = self.host.is_some() || self.port.is_some() || http.token.is_some();
        if http.address.is_empty() && (needs_http || self.allow_unauthenticated || !self.allowed_host.is_empty()) {
            return Err(refuse("on stdio, a flag for HTTP", "Add --transport http, or leave it out."));
        }
        Ok(Some(http).filter(|http| !http.address.is_empty()))
    }
}

/// The starts of the names of C-SPY's tools whose IDE service the operator has switched off.
fn withheld_tools(all: bool, services: Option<&str>) -> Result<Vec<&'static str>> {
    let services: Vec<&str> = services.unwrap_or("options").split(',').map(str::trim).collect();
    if let Some(unknown) = services.iter().find(|name| !["projectmanager", "options"].contains(name)) {
        return Err(Error::invalid_argument(format!("there is no IDE service `{unknown}`"))
            .hint("Name projectmanager, options or both."));
    }
    Ok(match (all, services.contains(&"options")) {
        (true, _) => vec!["project_", "options_"],
        (false, false) => vec!["options_"],
        (false, true) => vec![],
    })
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::super::serve::ServeArgs;
    use crate::mcp::Http;

    fn http(line: &str) -> base::Result<Option<(String, Vec<String>)>> {
        let args = ServeArgs::parse_from(["serve"].into_iter().chain(line.split_whitespace()));
        Ok(args.older.http(Http::default(), &[])?.map(|http| (http.address, http.hosts)))
    }

    #[test]
    fn the_older_flags_choose_the_address_and_the_names_that_it_answers_to() {
        let at =
            |address: &str, hosts: &[&str]| Ok(Some((address.into(), hosts.iter().map(|&it| it.into()).collect())));
        assert_eq!(http("--transport stdio"), Ok(None));
        assert_eq!(http("--web"), at("127.0.0.1:8000", &[]));
        assert_eq!(http("--web-port 9"), at("127.0.0.1:9", &[]));
        assert_eq!(http("--transport http --host ::1 --port 9"), at("[::1]:9", &[]));
        assert_eq!(http("--transport http --host 0.0.0.0"), at("0.0.0.0:8000", &["*"]));
        assert_eq!(http("--transport http --host 0.0.0.0 --allowed-host lab:*"), at("0.0.0.0:8000", &["lab"]));
        assert!(http("--port 9").is_err());
    }
}
