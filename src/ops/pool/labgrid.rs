//! Boards from a labgrid coordinator, through `labgrid-client`.
//!
//! The coordinator never frees a place by itself. So each has a keeper: a shell that waits on a pipe from us, and
//! releases the place when that closes, which it does even if we are killed.

use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use regex::Regex;

use base::process::{Ending, Program};
use base::{Error, ErrorCode, Job, Result};

const KEEPER: &str = r#"trap '' HUP INT TERM; read _; "$0" --place "+$1" release; "$0" cancel-reservation "$1""#;
const CALL_TIME: Duration = Duration::from_secs(60);
/// With these set, the client would act on the places of an environment file instead of ours.
const OVERRULED: [&str; 3] = ["LG_ENV", "LG_STATE", "LG_INITIAL_STATE"];

/// The places that this process holds. They are released when it is dropped, or when the process ends.
pub struct Farm {
    client: PathBuf,
    tags: Vec<String>,
    held: Mutex<Held>,
}

#[derive(Default)]
struct Held {
    /// Each with its probe.
    places: Vec<(Reservation, String)>,
    /// No other place was free when one was last wanted.
    is_exhausted: bool,
}

struct Reservation {
    token: String,
    keeper: Child,
}

impl Farm {
    /// `tags` are pairs such as `board=nucleo`, separated by commas or spaces.
    pub fn new(tags: &str) -> Result<Self> {
        let tags: Vec<String> = tags.split([',', ' ']).filter(|tag| !tag.is_empty()).map(Into::into).collect();
        if tags.is_empty() || tags.iter().any(|tag| found(r"^(\w+=[^=]+)$", tag).is_none()) {
            return Err(Error::invalid_argument(format!("`{}` is not a list of labgrid's tags", tags.join(",")))
                .hint("Write them as board=nucleo,site=lab, or choose one place as name=PLACE."));
        }
        let client = which::which("labgrid-client").ok().filter(|_| cfg!(unix)).ok_or_else(|| {
            Error::new(ErrorCode::ToolNotFound, "labgrid-client is not on PATH")
                .hint("Install it with `pip install labgrid`. It runs on Linux and macOS.")
        })?;
        Ok(Self { client, tags, held: Mutex::default() })
    }

    /// The probes of the places that are held. With none yet, it waits in the coordinator's queue for one.
    pub(super) fn probes(&self, deadline: Instant, job: &Job) -> Result<Vec<String>> {
        let mut held = self.held.lock();
        if held.places.is_empty() {
            let (reservation, is_allocated) = self.reserve(job)?;
            if !is_allocated {
                self.check_some_place_fits(job)?;
                let longest = deadline.saturating_duration_since(Instant::now());
                self.call(&["wait", &reservation.token], longest, job).map_err(|error| match error.code {
                    ErrorCode::Timeout => {
                        Error::new(ErrorCode::DeviceBusy, format!("no place with {} became free", self.tags.join(",")))
                            .hint("`labgrid-client who` shows who holds them.")
                    }
                    _ => error,
                })?;
            }
            held.places.push(self.acquire(reservation, job)?);
        }
        Ok(held.places.iter().map(|(_, probe)| probe.clone()).collect())
    }

    /// Takes another place if one is free at once. True if more are now held than the caller has `seen`.
    pub(super) fn grow(&self, seen: usize, job: &Job) -> Result<bool> {
        let mut held = self.held.lock();
        if held.places.len() == seen && !held.is_exhausted {
            match self.reserve(job)? {
                (reservation, true) => held.places.push(self.acquire(reservation, job)?),
                (_, false) => held.is_exhausted = true,
            }
        }
        Ok(held.places.len() > seen)
    }

    /// Joins the queue, and says whether a place has been set aside already.
    fn reserve(&self, job: &Job) -> Result<(Reservation, bool)> {
        let arguments: Vec<&str> = ["reserve"].into_iter().chain(self.tags.iter().map(String::as_str)).collect();
        let answer = self.call(&arguments, CALL_TIME, job)?;
        let token = found(r"token: (\w+)", &answer).ok_or_else(|| failure(&answer))?;
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", KEEPER]).arg(&self.client).arg(&token).envs(OVERRULED.map(|name| (name, "")));
        // A signal to our whole group, as Ctrl-C and a test runner's time-out send, must not reach it.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut shell, 0);
        let keeper = shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
        let keeper = keeper.map_err(|cause| Error::io("run", "/bin/sh".as_ref(), &cause))?;
        Ok((Reservation { token, keeper }, answer.contains("state: allocated")))
    }

    /// The coordinator would let a misspelt tag wait for ever.
    fn check_some_place_fits(&self, job: &Job) -> Result<()> {
        let places = self.call(&["--verbose", "places"], CALL_TIME, job)?;
        let fits = |place: &str| {
            let name = place.split('\'').next().unwrap_or_default();
            let own = format!("name={name}, {}", found(r"(?m)^  tags: (.*)$", place).unwrap_or_default());
            self.tags.iter().all(|tag| own.split(", ").any(|own| own == tag))
        };
        if places.split("Place '").skip(1).any(fits) {
            return Ok(());
        }
        Err(Error::new(ErrorCode::ProbeNotFound, format!("labgrid has no place with {}", self.tags.join(",")))
            .hint("`labgrid-client --verbose places` shows the places and their tags."))
    }

    fn acquire(&self, reservation: Reservation, job: &Job) -> Result<(Reservation, String)> {
        let place = format!("+{}", reservation.token);
        self.call(&["--place", &place, "acquire"], CALL_TIME, job)?;
        let shown = self.call(&["--place", &place, "show"], CALL_TIME, job)?;
        let probe = probe_of(&shown).ok_or_else(|| {
            let name = found("Place '(.*)':", &shown).unwrap_or_default();
            Error::new(ErrorCode::ProbeNotFound, format!("labgrid's place {name} names no probe"))
                .hint("Give it a tag probe=SERIAL, or a NetworkService called cmsis-dap or benchpod.")
        })?;
        Ok((reservation, probe))
    }

    fn call(&self, arguments: &[&str], longest: Duration, job: &Job) -> Result<String> {
        let client = Program::new(&self.client).args(arguments).timeout(longest);
        let mut answer = String::new();
        let ending = OVERRULED.iter().fold(client, |client, name| client.env(name, "")).run(job, |line| {
            answer += &format!("{}\n", String::from_utf8_lossy(line));
        })?;
        match ending {
            Ending::Exited(0) => Ok(answer),
            Ending::TimedOut => Err(Error::new(ErrorCode::Timeout, "labgrid's coordinator did not answer")),
            _ => Err(failure(&answer)),
        }
    }
}

impl Drop for Farm {
    fn drop(&mut self) {
        // The keepers then work side by side.
        self.held.lock().places.iter_mut().for_each(|(reservation, _)| reservation.keeper.stdin = None);
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.keeper.stdin = None;
        let deadline = Instant::now() + CALL_TIME;
        while matches!(self.keeper.try_wait(), Ok(None)) && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}

/// The probe of a place, from what `show` prints.
fn probe_of(shown: &str) -> Option<String> {
    let served = shown.split("Acquired resource '").skip(1).find_map(|resource| {
        let scheme = match resource.split('\'').next()? {
            "cmsis-dap" => "tcp",
            "benchpod" => "benchpod",
            _ => return None,
        };
        let (address, port) = (found("'address': '([^']+)'", resource)?, found(r"'port': (\d+)", resource)?);
        let host = if address.contains(':') { format!("[{address}]") } else { address };
        Some(format!("{scheme}://{host}:{port}"))
    });
    served.or_else(|| found(r"(?m)^  tags: (?:.*, )?probe=([^,\s]+)", shown))
}

fn found(pattern: &str, text: &str) -> Option<String> {
    Some(Regex::new(pattern).expect("the pattern is valid").captures(text)?[1].into())
}

fn failure(answer: &str) -> Error {
    let last = answer.lines().rfind(|line| line.contains("error")).or(answer.lines().next_back()).unwrap_or_default();
    Error::new(ErrorCode::BenchUnavailable, format!("labgrid-client failed: {}", last.trim()))
        .hint("Check LG_COORDINATOR, with `labgrid-client places`.")
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_place_names_its_probe_by_a_service_or_a_tag() {
        let tagged = "Place 'a':\n  tags: board=x, probe=066DFF49, site=lab\n";
        let service = |name| {
            format!(
                "{tagged}Acquired resource '{name}' (e/g/NetworkService/{name}):\n  {{'address': '::1', 'port': 7}}"
            )
        };
        assert_eq!(super::probe_of(&service("ssh")).unwrap(), "066DFF49");
        assert_eq!(super::probe_of(&service("benchpod")).unwrap(), "benchpod://[::1]:7");
        assert_eq!(super::probe_of("Place 'a':\n  tags: myprobe=1\n"), None);
    }
}
