import sys

from drive_risk.cli import main

sys.exit(main())
