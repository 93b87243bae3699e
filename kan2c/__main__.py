from kan2c.cli import main

main(prog_name="kan2c")
