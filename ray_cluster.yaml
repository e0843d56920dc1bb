# A small Ray cluster on AWS. docs/performance.md explains it. From the root of this repository:
#
#   ray up ray_cluster.yaml
#
# The shards only build prompts and wait, so the nodes need no GPU. The model runs on servers of its own.

cluster_name: threadsim
max_workers: 2
auth_mode: token

provider:
  type: aws
  region: us-east-1
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

# Its Ray must be the one in constraints.txt.
docker:
  image: rayproject/ray:2.61.0-py311-cpu
  container_name: threadsim

head_node_type: head
available_node_types:
  # The driver runs here, and the run folder lies on this disk. A node that offers no CPU gets no shard.
  head:
    resources: {CPU: 0}
    node_config:
      InstanceType: m7i.xlarge
      BlockDeviceMappings:
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 200}}
  # Shards reserve no core, so they never make the cluster grow: `min_workers` is its size.
  worker:
    min_workers: 2
    max_workers: 2
    resources: {}
    node_config:
      InstanceType: c7i.xlarge

file_mounts:
  ~/threadsim: .
rsync_exclude: ["**/.git", "**/.git/**"]
rsync_filter: [.gitignore]

setup_commands:
  - pip install --constraint ~/threadsim/constraints.txt ~/threadsim

head_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --head --port=6379 --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml

worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379
