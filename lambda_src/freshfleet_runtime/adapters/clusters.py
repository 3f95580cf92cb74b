"""ECS clusters."""

from typing import Any

from ..core.errors import Busy, FreshfleetError
from ..core.hosts import Cluster, Registration
from .client import on_error


class EcsClusters:
    def __init__(self, client: Any) -> None:
        self._ecs = client

    def get(self, cluster: str) -> Cluster | None:
        reply = self._ecs.describe_clusters(clusters=[cluster], include=["ATTACHMENTS", "TAGS"])
        _require_whole(reply)
        if not reply["clusters"] or reply["clusters"][0]["status"] == "INACTIVE":
            return None
        item = reply["clusters"][0]
        tags = {tag["key"]: tag.get("value") for tag in item.get("tags", [])}
        return Cluster(
            providers=tuple(item.get("capacityProviders", [])),
            default_strategy=tuple(item.get("defaultCapacityProviderStrategy", [])),
            updating=item.get("attachmentsStatus") == "UPDATE_IN_PROGRESS",
            failed=item.get("attachmentsStatus") == "UPDATE_FAILED",
            stack_id=tags.get("aws:cloudformation:stack-id"),
        )

    def put_providers(self, cluster: str, wanted: Cluster) -> None:
        in_use = Busy(f"a service or task in {cluster} still uses the capacity provider")
        with (
            on_error("UpdateInProgressException", raises=Busy(f"{cluster} is being updated")),
            on_error("ResourceInUseException", raises=in_use),
        ):
            self._ecs.put_cluster_capacity_providers(
                cluster=cluster,
                capacityProviders=list(wanted.providers),
                defaultCapacityProviderStrategy=list(wanted.default_strategy),
            )

    def registrations(self, cluster: str) -> dict[str, Registration]:
        found: dict[str, Registration] = {}
        for page in self._ecs.get_paginator("list_container_instances").paginate(cluster=cluster):
            if not (arns := page["containerInstanceArns"]):
                continue
            reply = self._ecs.describe_container_instances(cluster=cluster, containerInstances=arns)
            _require_whole(reply)
            for item in reply["containerInstances"]:
                host = item.get("ec2InstanceId", "")
                # A host that registered twice keeps its old, disconnected entry.
                if item["agentConnected"] or host not in found:
                    found[host] = Registration(item["registeredAt"], item["agentConnected"])
        return found


def _require_whole(reply: dict[str, Any]) -> None:
    if failures := [item for item in reply.get("failures", []) if item["reason"] != "MISSING"]:
        raise FreshfleetError(f"ECS gave only part of an answer: {failures}")
