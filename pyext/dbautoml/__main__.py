from dbautoml.cli import main

main()
