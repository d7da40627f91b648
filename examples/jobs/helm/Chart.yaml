apiVersion: v2
name: launcher
description: A Job that waits for a training cluster.
version: 0.1.0
