import pytest

from prefect_agentcore.testing import BucketConformance


class TestBuckets(BucketConformance):
    def test_one_of_several_racing_creators_wins(self, bucket, back_end):
        if back_end == "gcs":
            pytest.skip("The emulator ignores preconditions. test_requests.py checks that we send ours.")
        super().test_one_of_several_racing_creators_wins(bucket)
