// A task that the engine knows nothing of, with its data set, loss and metric.
#include "dtengine/plugin.h"
#include "faces.h"
#include "heatmap_loss.h"
#include "keypoint_task.h"
#include "pck.h"

DTENGINE_PLUGIN(registry) {
  registry.add<keypoints::KeypointTask>("keypoints", "A fixed set of points in each image");
  registry.add<keypoints::Faces>("faces", "Drawn faces, with their eyes and mouths as keypoints");
  registry.add<keypoints::HeatmapLoss>("heatmap", "Cross-entropy over the pixels, for each visible keypoint");
  registry.add<keypoints::Pck>("pck", "The share of visible keypoints that are predicted near their place");
}
