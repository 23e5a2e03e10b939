name: groups
group_size: 10
