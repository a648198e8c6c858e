from prefect_agentcore.cli import main

raise SystemExit(main())
