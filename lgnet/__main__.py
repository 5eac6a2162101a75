from lgnet.cli import main

main(prog_name="lgnet")
