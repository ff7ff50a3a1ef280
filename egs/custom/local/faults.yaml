# The faults in a query's video that best.yaml must bear, for --conditions and local/best.sh.
no_video: {video: removed}
frozen_video: {dropped: 1}
late_video: {video_delay: 0.2}
early_video: {video_delay: -0.2}
other_video: {video: other}
