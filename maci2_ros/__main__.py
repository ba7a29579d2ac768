import sys

from maci2_ros.cli.main import main

sys.exit(main())
