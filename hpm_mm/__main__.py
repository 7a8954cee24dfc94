from hpm_mm.cli import main

main()
