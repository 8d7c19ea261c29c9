from turngraph.cli.main import main

main()
