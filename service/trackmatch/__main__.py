from trackmatch.cli import main

main(prog_name="trackmatch")
