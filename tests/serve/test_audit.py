"""/graphql against the audit suite of the GraphQL over HTTP specification."""

import json
import shutil
import subprocess

import pytest

AUDIT = """
import { auditServer } from "graphql-http";
const results = await auditServer({ url: process.argv[1] });
console.log(JSON.stringify(results.map(({ name, status, reason }) => ({ name, status, reason }))));
"""


@pytest.mark.needed_in_ci
def test_every_audit_passes(service, tmp_path):
    install = [
        "npm",
        "install",
        "--prefix",
        tmp_path,
        "--ignore-scripts",
        "--no-audit",
        "graphql-http@1.22.4",
    ]
    if shutil.which("npm") is None or subprocess.run(install, capture_output=True).returncode:
        pytest.skip("npm cannot install graphql-http.")

    command = ["node", "--input-type=module", "--eval", AUDIT, f"{service.url}/graphql"]
    results = json.loads(subprocess.run(command, cwd=tmp_path, capture_output=True, check=True).stdout)

    assert any(each["name"].startswith("MUST") for each in results)
    assert [each for each in results if each["status"] != "ok"] == []
