from datetime import UTC, datetime, timedelta

from google.oauth2 import service_account

PARENT = "projects/demo-project/locations/us-central1"
VERTEX = f"us-central1-aiplatform/v1beta1/{PARENT}/modelDevelopmentClusters"
DIRECTOR = f"hypercomputecluster/v1/{PARENT}/clusters"
OPERATIONS = f"hypercomputecluster/v1/{PARENT}/operations"
NODES = f"hypercomputecluster/v1beta/{PARENT}/clusters/llm/nodes"
INSTANCES = "compute/compute/v1/projects/demo-project/zones/us-central1-a/instances"
SERIES = "monitoring/v3/projects/demo-project/timeSeries"
ENTRIES = "logging/v2/entries:list"


def credentials(key, scope="https://www.googleapis.com/auth/cloud-platform"):
    return service_account.Credentials.from_service_account_info(key, scopes=[scope])


def pages(client, url, **params):
    while True:
        page = client.get(url, params=params).raise_for_status().json()
        yield page
        if "nextPageToken" not in page:
            return
        params["pageToken"] = page["nextPageToken"]


def series_query(metric, where="", *, minutes=15, period=300, align="", reduce="", by=()):
    end = datetime(2026, 3, 1, 12, tzinfo=UTC)
    return {
        "filter": f'metric.type = "{metric}" {where}',
        "interval.startTime": (end - timedelta(minutes=minutes)).isoformat(),
        "interval.endTime": end.isoformat(),
        "aggregation.alignmentPeriod": f"{period}s",
        "aggregation.perSeriesAligner": align and f"ALIGN_{align}",
        "aggregation.crossSeriesReducer": reduce and f"REDUCE_{reduce}",
        "aggregation.groupByFields": list(by),
    }


def entries(client, **body):
    return client.post(ENTRIES, json={"resourceNames": ["projects/demo-project"], **body})
