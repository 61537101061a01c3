from queen_launcher.main import main

main()
