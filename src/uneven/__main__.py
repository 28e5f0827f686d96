from uneven.cli.app import main

main()
