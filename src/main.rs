fn main() -> std::process::ExitCode {
    lockrattle::cli::main()
}
