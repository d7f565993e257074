"""Lambda bundles, built without Docker."""

from waitpoint_cdk.bundling.archive import Bundle, build
from waitpoint_cdk.bundling.libraries import Target
from waitpoint_cdk.bundling.project import Project, read_manifest

__all__ = ["Bundle", "Project", "Target", "build", "read_manifest"]
