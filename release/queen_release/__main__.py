from queen_release.cli import main

main()
