"""The most-changed tiles as annotations, in the GeoJSON that QuPath 0.4 and later reads and writes."""

import json

from wsisr.evidence.slide.findings import Findings

CLASSIFICATION = {"name": "Most changed by wsisr", "color": [0, 114, 178]}


def feature_collection(findings: Findings) -> bytes:
    features = []
    for rank, (place, change) in enumerate(findings.most_changed, 1):
        ring = [
            (place.x, place.y),
            (place.right, place.y),
            (place.right, place.bottom),
            (place.x, place.bottom),
        ]
        properties = {
            "objectType": "annotation",
            "name": f"Most changed {rank}",
            "classification": CLASSIFICATION,
            "isLocked": True,
            "measurements": {"Rank": rank, f"Mean change from {findings.baseline}": round(change, 3)},
        }
        geometry = {"type": "Polygon", "coordinates": [[*ring, ring[0]]]}
        features.append({"type": "Feature", "geometry": geometry, "properties": properties})
    return json.dumps({"type": "FeatureCollection", "features": features}).encode()
