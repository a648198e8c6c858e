"""What the agent may do by itself. The run waits for a person on any other call."""

from prefect_agentcore import PermissionPolicy

policy = PermissionPolicy(allow=["look_up_order"], ask=["refund"])
