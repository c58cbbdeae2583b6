from hexhaven.cli import main

main()
