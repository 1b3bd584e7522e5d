fn main() -> std::process::ExitCode {
    floodmark::main()
}
