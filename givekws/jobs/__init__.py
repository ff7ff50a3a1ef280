"""Work shared among processes, on this machine or a cluster, through Kaldi's `$cmd` contract."""
