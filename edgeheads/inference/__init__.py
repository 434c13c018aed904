"""From images to detections: region planning, preprocessing, inference and postprocessing."""
