import sys

from gonka_poc.cli import main

sys.exit(main())
