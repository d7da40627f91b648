import re
from pathlib import Path

import trainingclusters

PACKAGE = Path(trainingclusters.__file__).parent
WORDS = re.compile(
    r"(?i:gcloud|google|vertex|\btir\b|director\b|active_?iam|key\.json|delhi)|ONGOING|slurmrestd|SLURM_JWT"
)
# A credential plugin for kubeconfigs, which has nothing to do with the providers.
ALLOWED = "gke-gcloud-auth-plugin"


def test_no_vendors_word_stands_outside_a_providers_folder_or_the_sandbox():
    files = [path.relative_to(PACKAGE) for path in PACKAGE.rglob("*.py")]
    found = {path: WORDS.findall((PACKAGE / path).read_text().replace(ALLOWED, "")) for path in files}
    assert "gcloud" in found[Path("model/providers/google.py")]
    outside = {path: words for path, words in found.items() if not {"providers", "sandbox"} & {*path.parts}}
    assert {path: words for path, words in outside.items() if words} == {}
