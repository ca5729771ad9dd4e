from fairtrial.cli import main

main()
