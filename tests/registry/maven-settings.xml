<settings>
  <mirrors>
    <!-- Apicurio's poms name other repositories. All that it needs is in Maven's default one. -->
    <mirror>
      <id>only-central</id>
      <mirrorOf>*,!central</mirrorOf>
      <url>file:///nonexistent</url>
    </mirror>
  </mirrors>
</settings>
