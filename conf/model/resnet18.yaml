name: resnet18
