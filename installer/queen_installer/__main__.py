from queen_installer.cli.main import main

main()
