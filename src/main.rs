//! The `tailfold` command.

fn main() -> std::process::ExitCode {
    tailfold::cli::main()
}
