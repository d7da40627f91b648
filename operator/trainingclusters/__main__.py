from trainingclusters.cli.main import main

main()
