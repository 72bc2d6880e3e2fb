use std::{env, io, process::ExitCode};

use apogee::Outcome;
use apogee_admin::commands::{Command, Error};

fn main() -> ExitCode {
    let command = Command::from_args(env::args_os()).unwrap_or_else(|error| error.exit());
    apogee::exit(run(command))
}

#[tokio::main(flavor = "current_thread")]
async fn run(command: Command) -> Outcome {
    match command.run(&mut io::stdout()).await {
        // As in `mqadmin topicList | head`.
        Err(Error::Print(error)) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => Ok(outcome?),
    }
}
