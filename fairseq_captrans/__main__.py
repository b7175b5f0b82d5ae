import sys

from fairseq_captrans.cli import main

sys.exit(main())
