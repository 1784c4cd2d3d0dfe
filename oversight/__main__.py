from oversight.site.cli import main

main()
