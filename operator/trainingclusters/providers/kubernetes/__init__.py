"""The client for the accelerator nodes of any Kubernetes cluster.

`reader` lists Nodes, ResourceSlices and pods through `api`, and `cluster` makes a snapshot of them. What
differs between platforms is data: their labels are in `platforms`, their machine types in `machines`, and
what they report of a node's health in `signs`.
"""
