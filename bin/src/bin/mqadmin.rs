use std::{env, io, process::ExitCode};

use apogee_admin::commands::{Command, Error};

fn main() -> ExitCode {
    let command = Command::from_args(env::args_os()).unwrap_or_else(|error| error.exit());
    match run(command) {
        Err(usage @ Error::Usage(_)) => {
            apogee::exit(Err(usage.into()));
            // As for the faults that clap finds.
            ExitCode::from(2)
        }
        // As in `mqadmin topicList | head`.
        Err(Error::Print(error)) if error.kind() == io::ErrorKind::BrokenPipe => ExitCode::SUCCESS,
        outcome => apogee::exit(outcome.map_err(Into::into)),
    }
}

#[tokio::main(flavor = "current_thread")]
async fn run(command: Command) -> Result<(), Error> {
    command.run(&mut io::stdout()).await
}
