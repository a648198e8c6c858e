from prefect_agentcore.testing import ArtifactConformance


class TestArtifacts(ArtifactConformance):
    pass
