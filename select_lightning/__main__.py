import sys

from select_lightning.cli.main import main

sys.exit(main())
