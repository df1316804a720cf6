"""AdaptNet's own task: PASCAL VOC's objects, segmented by a head of ours on DINOv2."""
