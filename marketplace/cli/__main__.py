import sys

from marketplace.cli.main import main

sys.exit(main())
