from funscene.app.cli.main import main

main()
