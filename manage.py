#!/usr/bin/env python
from oversight.site.cli import main

if __name__ == "__main__":
    main()
