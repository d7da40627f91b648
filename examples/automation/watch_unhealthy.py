"""Runs a command once for each unplanned outage of a node: watch_unhealthy.py NAMESPACE COMMAND [ARGUMENT...]

The command gets INCIDENT, TYPE, CAUSE, STATE, CLUSTER (the remote ID), NODE and MESSAGE in its environment.
CAUSE is Drained for a node that is only drained, and is empty while no cause is known.
What has been handled is noted in the file that STATE_FILE names, by default handled-NAMESPACE.txt.
Needs `pip install kubernetes`, and list and watch on trainingincidents.
"""

import os
import subprocess
import sys
from pathlib import Path

import yaml
from kubernetes import client, config, watch

SELECTOR = "spec.type!=Unobserved,spec.type!=Maintenance"

if len(sys.argv) < 3:
    sys.exit(__doc__)
namespace, *command = sys.argv[1:]
kubeconfig = os.environ.get("KUBECONFIG", "")
if os.pathsep in kubeconfig:
    # The library takes the last file's current context, where kubectl takes the first's.
    sys.exit("KUBECONFIG lists several files. Set it to the one for the cluster to watch.")
if "KUBERNETES_SERVICE_HOST" in os.environ and not kubeconfig:
    config.load_incluster_config()
else:
    users = yaml.safe_load(Path(kubeconfig or "~/.kube/config").expanduser().read_bytes())["users"]
    active = config.list_kube_config_contexts()[1]["context"]["user"]
    if any(each["name"] == active and each["user"].get("as") for each in users):
        sys.exit(
            "The kubeconfig's user has `as`, which the library ignores. Use one that does not impersonate."
        )
    config.load_kube_config()


incidents = client.CustomObjectsApi().list_namespaced_custom_object
where = ("trainingclusters.dev", "v1alpha1", namespace, "trainingincidents")
state = Path(os.environ.get("STATE_FILE") or f"handled-{namespace}.txt")
if not state.exists():  # The first run leaves the outages that are already over alone.
    past = incidents(*where, field_selector="spec.state=Closed")["items"]
    state.write_text("".join(f"{each['metadata']['name']}\n" for each in past))
handled = set(state.read_text().split())

print(f"Watching {namespace}.", flush=True)
# A new watch begins with every record there is, so nothing from before it is missed.
for change in watch.Watch().stream(incidents, *where, field_selector=SELECTOR):
    name, spec = change["object"]["metadata"]["name"], change["object"]["spec"]
    if change["type"] == "DELETED" or name in handled or spec.get("continued"):
        continue
    about = {
        "INCIDENT": name,
        "TYPE": spec["type"],
        "CAUSE": spec.get("cause", ""),
        "STATE": spec["state"],
        "CLUSTER": spec.get("clusterId", ""),
        "NODE": spec.get("nodeName", ""),
        "MESSAGE": spec.get("detail", ""),
    }
    subprocess.run(command, env=os.environ | about, check=False)
    handled.add(name)
    with state.open("a") as file:
        print(name, file=file)
