# Test conditions, for --conditions and local/study.sh. Each is scored at every SNR, unless `snrs` says otherwise.
no_video: {video: removed}
zeroed_video: {video: zeroed}
other_video: {video: other}
late_video: {video_delay: 0.2}
dropped_frames: {dropped: 0.3}
covered_frames: {covered: 0.3}
noisy_enroll: {enroll_snr: 0}
reverb: {reverb: 0.6, snrs: []}
talker: {talker_snr: 0, snrs: []}
