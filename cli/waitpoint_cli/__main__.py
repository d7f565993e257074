from waitpoint_cli.main import main

main(prog_name="waitpoint")
